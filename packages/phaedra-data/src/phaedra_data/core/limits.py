"""The largest data that is read. A file's header is checked against these before any allocation."""

MAX_SIDE, MAX_LINE = 16_384, 2**22
MAX_FIELD_POINTS, MAX_FRAME_POINTS = 2**28, 2**32
MAX_CHANNELS = 4096
# Over all trajectories. No axis of any kind may be longer.
MAX_FRAMES = 2**24
MAX_TRAJECTORIES = 2**22
# The nodes or cells of a mesh, and the points of the grid that one is read on.
MAX_MESH_POINTS = 2**24
# A grid that is chosen for a mesh or a stretched grid is refined up to this many points.
MAX_CHOSEN_POINTS = 2**22
