"""The sizes that the OCR models of PaddlePaddle/models (release/1.8) share."""

CLASSES = 95  # A character's id is its ASCII code minus FIRST_CHARACTER.
FIRST_CHARACTER = 32
BLANK = CLASSES
CHANNELS = (1, 16, 16, 32, 32, 64, 64, 128, 128)
POOLED_BLOCKS = (1, 3, 5)
HEIGHT = 48
SHRINK = 2 ** len(POOLED_BLOCKS)
ROWS = HEIGHT // SHRINK
HIDDEN = 200
