"""Data on its way between Python and a device: dtypes, values, arrays and resident buffers."""
