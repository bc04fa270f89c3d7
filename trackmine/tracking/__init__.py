"""The generic tracker."""
