"""Disease and scanners, simulated on real scans."""
