import a_package_nobody_has

graph = a_package_nobody_has.graph
