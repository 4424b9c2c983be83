subdir('examples')
subdir('python')
subdir('php')
