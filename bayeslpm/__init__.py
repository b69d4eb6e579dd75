"""Fast Bayesian latent position models for networks, built on PyMC.

>>> model = lpm.Model(nx.karate_club_graph(), dim=2)
>>> fit = model.sample(random_seed=1, progressbar=False)
>>> fit.converged
True
"""

import lazy_loader

from bayeslpm.runtime.environment import lend_compile_folder

lend_compile_folder()

# Names load on first use, so that `bayeslpm --help` and `read_network` need no PyMC.
# They are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
