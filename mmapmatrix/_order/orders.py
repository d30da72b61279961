"""The orders, by the value of `Loader`'s `shuffle` that picks each."""

from typing import Literal

from mmapmatrix._order.file_order import FileOrder
from mmapmatrix._order.shuffles import BlockShuffle, FullShuffle
from mmapmatrix._order.windows import Order

Shuffle = bool | Literal["full"]
ORDERS: dict[Shuffle, type[Order]] = {False: FileOrder, True: BlockShuffle, "full": FullShuffle}
