# moto_server cannot tell its version. With this folder in PYTHONPATH, its Python tells it and ends.
import os
from importlib.metadata import version

try:
    print("moto", version("moto"), "with", version("flask"), version("flask-cors"), flush=True)
finally:
    os._exit(0)
