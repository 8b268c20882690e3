% Writes the files beside it: octave make.m
A = [1 2 0; 0 -1 4; 2.5 0 1; 0 3 0];
y = [1 0 2 5];
S = sparse(A);
Z = A + 2i * flipud(A);
SZ = sparse(Z);
save -v4 v4.mat A y S Z SZ
L = A > 0;
SL = sparse(L);
I = int16(2 * A);
F = single(A);
c = {1, 'two'};
s.A = A;
t = 'text';
save -v6 v6.mat A y S Z SZ L SL I F c s t
save -v7 v7.mat A y S Z SZ L SL I F c s t
