"""Jobs on many outlined nodules: features, scores, fusion, and making a cohort."""
