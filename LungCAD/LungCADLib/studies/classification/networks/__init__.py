"""The network route. Only this package imports torch and timm."""
