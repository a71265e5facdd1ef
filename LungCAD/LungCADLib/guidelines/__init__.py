"""Lung-RADS, Fleischner, BTS, Brock and growth, as pure functions of sizes and facts."""
