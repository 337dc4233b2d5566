"""Q-table files: readers for the formats that users produce, and writers for CSV and .npy."""
