// Package adminpb is the generated code of the admin API. Go programs use package admin instead.
package adminpb
