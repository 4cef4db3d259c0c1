from typing import Any

DeviceProgram: Any = None
