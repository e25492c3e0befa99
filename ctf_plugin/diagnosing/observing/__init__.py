"""What each process of a job was doing when it was last seen. Times are nanoseconds since the Unix epoch."""
