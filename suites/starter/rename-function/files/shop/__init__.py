from .prices import calc

__all__ = ["calc"]
