"""One module per file layout. Each says what a file holds and states; none converts anything."""
