"""Videos to tracked, cropped, synchronised clips, for every trainer."""
