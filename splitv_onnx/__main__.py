import sys

from splitv_onnx.cli import main

sys.exit(main())
