"""Logic bound to MRML nodes. No Qt, and the only package that knows RAS."""
