"""Front ends, spatial features and augmentation."""
