"""Fits across real sites, on Flower's deployment runtime. It needs the ``flower`` extra."""

from skfedfs._utils import import_extra

import_extra("flwr", "flower", "Working across sites")

from skfedfs.flower._app import APP_FOLDER as APP_FOLDER
from skfedfs.flower._coordinator import Coordinator
from skfedfs.flower._node import serve as serve
from skfedfs.flower._process import split_address as split_address
from skfedfs.flower._trial import local_trial as local_trial

__all__ = ["Coordinator"]
