"""Training loops, losses, distillation and calibration."""
