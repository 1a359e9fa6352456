"""`@gust.torch.function`. Only these modules import PyTorch."""
