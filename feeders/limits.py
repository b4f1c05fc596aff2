"""The largest input that is accepted. Anything past these is refused with a `DataError`."""

KEY_BYTES = 4096
LINE_BYTES = 16 << 20
RECORD_BYTES = 4 << 30
IMAGE_PIXELS = 1 << 26
LOD_LEVELS = 16
