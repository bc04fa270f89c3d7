"""From the tracks of runs to a model: its data set, its jobs, and its validation. `launch` is the way in."""
