"""The nn.Modules of a model, and the registry of architectures.

Attribute names are safetensors keys: a rename needs an entry in `artifacts/migrations.py`. A change to what a module
computes needs a new EXPORT_FORMAT_VERSION. TorchScript can't read globals, so modules copy constants to attributes.
"""
