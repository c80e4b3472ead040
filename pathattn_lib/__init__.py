"""Align a report generator's attention with where pathologists look.

The public names are listed in `__init__.pyi`. Each loads on first use, so importing the
package loads no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
