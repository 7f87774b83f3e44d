"""Work that resumes, and the executors that run it: in this process, or on Ray."""
