"""From text to plain JSON values, within the limits."""
