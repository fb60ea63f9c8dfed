"""Two trees and some checks go in, and a verdict comes out of `prove`. It knows no horizon, receipt or model."""
