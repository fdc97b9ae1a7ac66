"""The backend that keeps threads in files. Outside `store`, only the doctor looks in here."""
