"""Export an untrained YOLO26n to ONNX. This script runs in an environment that has Ultralytics.

Usage: export_yolo.py OUTPUT_PATH WIDTH HEIGHT
"""

import os
import sys
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(Path.cwd()))

from ultralytics import YOLO

output_path, width, height = sys.argv[1:]
exported_path = YOLO("yolo26n.yaml").export(format="onnx", imgsz=(int(height), int(width)))
Path(exported_path).rename(output_path)
