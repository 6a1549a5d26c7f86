package v1alpha1

import "encoding/json"

// Quantity is a Kubernetes quantity that is not negative, such as 4, "500m" or "16Gi".
//
// It stays text, because decoding a resource.Quantity such as "1e-999999999" does not end in any useful time.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Pattern=`^\+?([0-9]{1,20}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$`
type Quantity string

// UnmarshalJSON takes a string or an integer.
func (q *Quantity) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, new(int64)) == nil {
		*q = Quantity(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(q))
}
