"""Why a gang waits: what is in its way, when that should end, and what would start it now."""
