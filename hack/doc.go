// Package hack holds the tests of the development scripts in this folder. They run the scripts
// against stand-ins for docker, kind, kubectl, helm and micromamba.
package hack
