package access

var ingressRules []Rule
