"""Python imports this file at start-up, because its directory is first on PYTHONPATH."""

import sys

if sys.version_info >= (3, 6):
    import offshoot_watch

    offshoot_watch.start()
