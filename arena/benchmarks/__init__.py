"""The measurements behind `thinktank bench`."""
