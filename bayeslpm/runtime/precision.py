"""Graphs are built in double precision, whatever floatX the user has chosen for other models."""

import pytensor

from bayeslpm.runtime.parallel import ProcessSetting

double_precision = ProcessSetting(lambda: pytensor.config.change_flags(floatX="float64"))
