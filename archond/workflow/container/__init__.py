"""A container is the sandbox with an overlay on the run's folder. Everything here blocks.

    the folder, read-only  +  the layer that steps write  =  what steps see

`baseline` notes how the folder was when the run began. When the run is done, `changes` compares the
layer with the folder as it is then, and `moves` finds what only changed its place. `review` puts
that into words for a person, `choosing` applies the answer, and `write_back` brings it about. The
layer is a step's work, so all of them take it for hostile.

No progress is kept. What was written back equals the layer, and so is no change any more: after a
crash, comparing again gives exactly what is left to do.
"""
