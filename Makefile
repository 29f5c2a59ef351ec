export CGO_ENABLED := 0

.PHONY: generate generate-proto generate-api
generate: generate-proto generate-api ## Write all generated files
generate-proto: ## Turn each .proto file into Go beside it
	hack/generate proto
generate-api: ## Write deepcopy code, the CRD and the RBAC role, and copy them into the chart
	hack/generate api
