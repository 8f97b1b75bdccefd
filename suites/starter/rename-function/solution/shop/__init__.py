from .prices import gross_price

__all__ = ["gross_price"]
