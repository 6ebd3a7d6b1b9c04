"""Files in each layout, written from the releases' descriptions. They share no code with the readers."""

import gzip
import json

import h5py
import numpy as np

from tests.data.mock import YEAR, cartesian

STANDARD_PRIORS = {
    "chirp_mass": ("UniformInComponentsChirpMass", {"minimum": 5, "maximum": 300}),
    "mass_ratio": ("UniformInComponentsMassRatio", {"minimum": 0.05, "maximum": 1}),
    "mass_1": ("Constraint", {"minimum": 1, "maximum": 1000}),
    "luminosity_distance": ("PowerLaw", {"alpha": 2, "minimum": 10, "maximum": 30000}),
    **{f"a_{hole}": ("Uniform", {"minimum": 0, "maximum": 0.99}) for hole in "12"},
    **{f"tilt_{hole}": ("Sine", {"minimum": 0, "maximum": np.pi}) for hole in "12"},
}
SOURCE_FRAME_PRIOR = {
    "luminosity_distance": ("UniformSourceFrame", {"minimum": 10, "maximum": 30000, "cosmology": "Planck15_LAL"})
}
GENERATED, SECONDS = 50_000.5, 0.8 * YEAR


def compound(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def only(samples, names):
    return {name: samples[name] for name in names.split()}


def decoy(samples):
    """Another run of the same event, which gives a different answer."""
    return {name: values[: len(values) // 10] for name, values in samples.items()}


def gwtc1(path, samples):
    names = {
        "luminosity_distance_Mpc": "luminosity_distance",
        **{f"m{hole}_detector_frame_Msun": f"mass_{hole}" for hole in "12"},
        **{f"spin{hole}": f"a_{hole}" for hole in "12"},
        **{f"costilt{hole}": f"cos_tilt_{hole}" for hole in "12"},
    }
    rows = compound({theirs: samples[ours] for theirs, ours in names.items()})
    with h5py.File(path, "w") as file:
        file.update(IMRPhenomPv2_posterior=rows[:50], Overall_posterior=rows, prior=rows[:20])
    return path


def pesummary(path, runs, priors=None, sampler=None):
    """`runs` holds samples by label. Like the releases, it misstates the cosmology and gives Mixed no priors."""
    with h5py.File(path, "w") as file:
        file["history/creator"], file["version/pesummary"] = [b"someone"], [b"1.0"]
        for label, samples in runs.items():
            infinity = {"cos_tilt_1_infinity_only_prec_avg": np.zeros(len(next(iter(samples.values()))))}
            file[f"{label}/posterior_samples"] = compound(infinity | samples)
            file[f"{label}/meta_data/meta_data/cosmology"] = [b"Planck18"]
            for name, value in (sampler or {}).get(label, {}).items():
                file[f"{label}/meta_data/sampler/{name}"] = [value]
            for name, (kind, arguments) in ({} if "Mixed" in label else priors or {}).items():
                text = ", ".join(f"{key}={value!r}" for key, value in {**arguments, "name": name}.items())
                file[f"{label}/priors/analytic/{name}"] = [f"bilby.gw.prior.{kind}({text})".encode()]
    return path


def legacy_pesummary(path, runs):
    with h5py.File(path, "w") as file:
        for label, samples in runs.items():
            file[f"posterior_samples/{label}/parameter_names"] = np.array(list(samples), dtype="S")
            file[f"posterior_samples/{label}/samples"] = np.column_stack(list(samples.values()))
    return path


def bilby(path, samples, priors=STANDARD_PRIORS, log_evidence=np.nan, log_noise_evidence=np.nan):
    stored = {name: {"__prior__": True, "__name__": kind, "kwargs": kwargs} for name, (kind, kwargs) in priors.items()}
    stored |= {"__prior_dict__": True, "__name__": "BBHPriorDict"}
    result = {"label": "run", "log_evidence": log_evidence, "log_noise_evidence": log_noise_evidence}
    if path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            file.update(result, priors=json.dumps(stored), injection_parameters="__none__")
            file.create_group("posterior").update(samples)
        return path
    posterior = {"__dataframe__": True, "content": {name: values.tolist() for name, values in samples.items()}}
    text = json.dumps({**result, "priors": stored, "posterior": posterior}).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def text(path, columns, separator=","):
    np.savetxt(
        path, np.column_stack(list(columns.values())), "%.10g", separator, header=separator.join(columns), comments=""
    )
    return path


def prepared(path, tables):
    with h5py.File(path, "w") as file:
        for name, table in tables.items():
            file.create_group(name).update(table)
    return path


def lvk_inputs(path, tables):
    with h5py.File(path, "w") as file:
        file.create_group("names").attrs.update({f"i{index}": np.bytes_(name) for index, name in enumerate(tables)})
        for column in next(iter(tables.values())):
            file[f"original/{column}"] = np.array([table[column] for table in tables.values()])
        file["original/weights"] = np.random.default_rng(0).random(file["original/prior"].shape)
    return path


def _injection_columns(rows):
    """Masses and spins in both coordinate systems, and the draw density in (m1, m2, z, magnitudes, angles)."""
    columns = {"mass1_source": rows["mass_1"], "mass2_source": rows["mass_1"] * rows["mass_ratio"]}
    spins, angles, density, volume = {}, {}, rows["prior"] / rows["mass_1"], 1.0
    for hole in "12":
        a, tilt, phi = rows[f"a_{hole}"], np.arccos(rows[f"cos_tilt_{hole}"]), rows[f"phi_{hole}"]
        spins |= dict(zip((f"spin{hole}{axis}" for axis in "xyz"), cartesian(a, tilt, phi), strict=True))
        angles |= {f"spin{hole}_magnitude": a, f"spin{hole}_polar_angle": tilt, f"spin{hole}_azimuthal_angle": phi}
        density, volume = density * np.sin(tilt) / (2 * np.pi), volume * a**2 * np.sin(tilt)
    return columns, spins, angles, density, density / volume


def gwtc3_injections(path, rows, several_runs=True, gps=(1238166018, 1269363618)):
    columns, spins, _, _, density = _injection_columns(rows)
    columns |= {**spins, "redshift": rows["redshift"], "sampling_pdf": density, "mixture_weight": rows["weight"]}
    columns |= {"ifar_cwb": 1 / rows["far_a"], "ifar_gstlal": 1 / rows["far_b"], "optimal_snr_net": rows["snr"]}
    index = np.arange(len(density))
    if several_runs:
        columns["name"] = np.where(rows["early"], np.where(index % 2, b"o1", b"o2"), b"o3")
    else:
        columns["gps_time"] = np.linspace(*gps, len(index))
    with h5py.File(path, "w") as file:
        file.create_group("injections").update(columns)
        for group in (file, file["injections"]):
            group.attrs.update(total_generated=GENERATED, analysis_time_s=SECONDS)
    return path


def gwtc4_injections(path, rows, kind, padding=0):
    """`kind` is "cartesian" or "polar" for a mixture, or "single" for O4a alone."""
    columns, spins, angles, polar_density, cartesian_density = _injection_columns(rows)
    size = len(polar_density)
    if kind == "single":
        factors = ["mass1_source", "mass2_source_GIVEN_mass1_source", "z", *(n for n in angles if "azimuthal" not in n)]
        shares = np.random.default_rng(0).dirichlet(np.ones(len(factors)))
        without_azimuths = np.log(polar_density * (2 * np.pi) ** 2)
        columns |= {f"lnpdraw_{name}": share * without_azimuths for name, share in zip(factors, shares, strict=True)}
        columns |= {f"lnpdraw_spin{hole}_azimuthal_angle": np.full(size, -np.log(2 * np.pi)) for hole in "12"}
        columns |= {**spins, "z": rows["redshift"], "observed_phase_maximized_snr_net": rows["snr"]}
        columns["time_geocenter"] = np.linspace(1366933504, 1389456018, size)
    else:
        own, density = (spins, cartesian_density) if kind == "cartesian" else (angles, polar_density)
        columns |= {"redshift": rows["redshift"], **own}
        columns["_".join(["lnpdraw", *columns])] = np.log(density)
        columns["semianalytic_observed_phase_maximized_snr_net"] = rows["snr"] * rows["early"]
        early, late = np.resize([1.13e9, 1.17e9], size), np.resize([1.24e9, 1.26e9, 1.38e9], size)
        columns["time_geocenter"] = np.where(rows["early"], early, late)
    columns |= {"weights": rows["weight"], "cwb-bbh_far": rows["far_a"], "gstlal_far": rows["far_b"]}
    columns |= {f"unused_{index}": rows["snr"] for index in range(padding)}
    with h5py.File(path, "w") as file:
        file["events"] = compound(columns)
        file.attrs.update(total_generated=GENERATED, total_analysis_time=SECONDS, searches=["cwb-bbh", "gstlal"])
    return path
