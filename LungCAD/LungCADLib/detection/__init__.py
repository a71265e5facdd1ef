"""From a chest CT to scored nodule candidates."""
