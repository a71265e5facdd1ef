"""Lung-RADS, Fleischner, Brock and growth, as pure functions of sizes and facts."""
