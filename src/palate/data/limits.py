"""What Palate refuses, in files and in calls alike. Each limit is set well above real use."""

MAX_BYTES = 2 * 2**30  # of a file, and of its content once decompressed
MAX_ROWS = 200_000_000
MAX_IMPORT = 2_000_000_000  # events; pairs are numbered in 32 bits
MAX_COLUMNS = 1_000
MAX_SHEET_CELLS = 50_000_000  # from A1 to a sheet's last row and column, filled or not
MAX_ID_LENGTH = 256
MAX_RATING = 1e8  # in size; epoch times lie above it, so a misplaced time column is caught
MAX_COUNT = 1e12
MAX_K = 1_000  # items in a list
MAX_ATTRIBUTES = 1_000  # names in a catalogue, and values in one list
MAX_VECTOR = 4_096  # numbers
MAX_TEXT = 20_000  # characters of an attribute's value
EARLIEST, LATEST = -62_135_596_800_000_000, 253_402_300_799_999_999  # the years 1 to 9999, in microseconds of UTC
MAX_ERASED = 10_000  # users in one call
MAX_NUMBER = 2**63  # the size of an attribute's value
MAX_DAYS = 100_000  # for which slates are kept
MAX_FILES = 100_000  # that are read as one table
MAX_DEPTH = 16  # of objects within objects
CONTEXT_TEXT = 200  # characters of a context's value that count
