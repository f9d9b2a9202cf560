"""`python -m gpubuild.daemon` prints the directory of `gpubuild_client.h`."""

import os

print(os.path.dirname(__file__))
