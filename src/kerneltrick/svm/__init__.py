"""The scikit-learn contract: parameters, input checks, attributes, signs and warnings."""
