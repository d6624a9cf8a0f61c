"""Work over many files, which resumes and may be spread over a Ray cluster."""
