-- The epoch of a mirror that may be decided on, or nothing. It reads `meta` alone.

return is_mirror and is_current() and epoch
