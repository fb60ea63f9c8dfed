"""Getting ready: skills, images, sample projects, diagnosis and clean-up."""
