"""ln L of `lvk-default` by GWPopulation in float64. Arguments: events, injections, points.npz, output.npy."""

import sys

import gwpopulation
import h5py
import jax
import numpy as np
from gwpopulation.hyperpe import Model
from gwpopulation.models import mass, redshift, spin


def main(events_path, injections_path, points_path, output_path):
    gwpopulation.set_backend("jax")
    with h5py.File(events_path) as events, h5py.File(injections_path) as injections:
        tables = [*events.values(), injections]
        names = ("mass_1", "mass_ratio", "redshift", "a_1", "a_2", "cos_tilt_1", "cos_tilt_2", "prior")
        data = {name: np.concatenate([table[name][()] for table in tables], dtype=float) for name in names}
        sizes = [len(table["prior"]) for table in tables]
        generated = injections["total_generated"][()]
    data = {name: jax.numpy.asarray(values) for name, values in data.items()}
    spins = [spin.iid_spin_magnitude_beta, spin.iid_spin_orientation_gaussian_isotropic]
    # Its default grid of 1000 x 500 is itself off by up to 0.03 in ln L at these points.
    masses = mass.SinglePeakSmoothedMassDistribution(normalization_shape=(4000, 1000))
    population = Model([masses, *spins, redshift.PowerLawRedshift()], cache=False)

    def weights(data, params):
        params = params | {"sigma_chi": params["var_chi"], "amax": 1.0, "mu_spin": 1.0}
        return population.prob(data, **gwpopulation.conversions.convert_to_beta_parameters(params)[0]) / data["prior"]

    # The mass model caches an interpolant on its first call, which must not be a traced one.
    population.models[0].p_q(data, beta=1.0, mmin=5.0, delta_m=5.0)
    compiled, points, results = jax.jit(weights), dict(np.load(points_path)), []
    for row in zip(*points.values(), strict=True):
        sums = np.add.reduceat(
            np.asarray(compiled(data, dict(zip(points, row, strict=True)))), np.cumsum([0, *sizes[:-1]])
        )
        log_means = np.log(sums / [*sizes[:-1], generated])
        results.append(log_means[:-1].sum() - (len(sizes) - 1) * log_means[-1])
    np.save(output_path, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
